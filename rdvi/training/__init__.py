"""Making and scoring bundles. Training needs the `train` extra."""
