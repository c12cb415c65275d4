"""dllogic: one specification trains, falsifies and proves a neural network."""
