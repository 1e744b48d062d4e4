"""`make chaos`: workers on real Kafka and Triton under a seeded schedule of faults."""
