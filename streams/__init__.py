"""Kafka: topics, Faust agents, the join, and the guarantee that no comment is lost."""
