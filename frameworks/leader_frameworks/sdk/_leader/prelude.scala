import org.apache.spark.sql.{DataFrame, Dataset, Encoder, SaveMode, SparkSession}

case class LeaderEnvironment(
    name: String,
    master: String,
    inputRootPath: String,
    outputRootPath: String,
    workingDir: String,
    configuration: Map[String, String])

@transient val sqlContext = SparkSession.active.sqlContext
private def leaderEnv = env
private def leaderJobId = jobId

object AmaContext extends Serializable {
  def spark = SparkSession.active
  def sc = spark.sparkContext
  def env = leaderEnv
  def jobId = leaderJobId

  def getDataFrame(action: String, name: String, format: String = "parquet"): DataFrame = {
    val key = action + "/" + name
    spark.read.format(format).load(leaderExports.getOrElse(key, leaderJobFolder + "/" + key))
  }

  def getDataset[T: Encoder](action: String, name: String, format: String = "parquet"): Dataset[T] =
    getDataFrame(action, name, format).as[T]

  def getRDD[T: Encoder](action: String, name: String, format: String = "parquet") =
    getDataset[T](action, name, format).rdd
}
