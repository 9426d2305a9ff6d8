"""The solve-rate benchmark. mini-swe-agent imports this package from an environment of its own, so it stays empty."""
