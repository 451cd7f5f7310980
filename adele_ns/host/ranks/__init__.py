"""Training on several devices and machines. Rank 0 is the Trainer; the others follow it, and never touch a file."""
