"""One whole round on this machine, with stand-ins for GitHub and, if need be, the model."""
