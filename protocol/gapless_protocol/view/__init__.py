"""One picture of a symbol that trades on several venues, from their public feeds."""
