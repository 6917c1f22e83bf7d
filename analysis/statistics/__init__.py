"""Pure statistics. Each result is an `Estimated`: a value or the reason there is none, and the items behind it."""
