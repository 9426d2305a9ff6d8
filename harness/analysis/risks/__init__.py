"""One file a risk. Each reads a statement, and proposes two versions of it that agree unless the risk is real."""
