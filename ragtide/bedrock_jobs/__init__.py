"""Amazon Bedrock's evaluation jobs: their requests and their output."""
