"""Maps, metrics, scoring, and the declarations that a method is written against."""
