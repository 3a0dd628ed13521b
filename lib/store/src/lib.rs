//! Where readings rest: SQLite or CQL behind one trait.
