"""The two networks, ranker and detector: their files, and the engines that run them."""
