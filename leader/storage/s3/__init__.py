"""`ports.storage` in an S3 bucket, through boto3. It needs the `s3` extra."""
