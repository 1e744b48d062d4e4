"""Real Kafka, Triton and MediaWiki on loopback, for the tests, `make stack` and `make chaos`."""
