"""The linear probe: a regularized linear model on frozen features."""
