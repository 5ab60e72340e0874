import os
import socket

from amaterasu import notifier
from amaterasu.pyspark.runtime import AmaContext
from arithmetic import square

context = AmaContext.builder().build()
numbers = context.sc.parallelize(range(context.env.configuration.count), 2)
notifier.success(f"the squares add up to {numbers.map(square).sum()}")
for greeting, host in numbers.map(lambda _: (os.environ["GREETING"], socket.gethostname())).take(1):
    print(f"{greeting} from {host}")
