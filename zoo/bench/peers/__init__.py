"""Other ways to do the same work, set up as well as we know how, and the comparison with them."""
