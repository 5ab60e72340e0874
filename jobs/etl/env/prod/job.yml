target: the warehouse
