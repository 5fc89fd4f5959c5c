"""The providers' APIs."""
