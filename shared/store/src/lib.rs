//! Tallyhold's DynamoDB table and SQS queue.
