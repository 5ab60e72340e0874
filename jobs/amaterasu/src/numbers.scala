/* Makes the numbers up to the environment's limit. */
import org.apache.amaterasu.executor.runtime._

case class Number(value: Int, parity: Int)
object Number {
  def of(value: Int) = Number(value, value % 2)
}

val limit = env.configuration("limit").toInt
val unserializable = new Object
val all_numbers = sc.parallelize(1 to limit)
  // A compiler joins these lines, and so does Leader.
  .map(n => Number(n, n % 2))

val names = Seq((0, "Even"),
(1, "Odd")).toDF("parity", "name")
println(s"made $limit numbers in ${env.name}, the first being ${Number.of(1)}")
