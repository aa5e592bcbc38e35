"""Self-supervised neural networks, which pre-train without labels."""
