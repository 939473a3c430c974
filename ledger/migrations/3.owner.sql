-- Whose ledger this is: the fleet's name, the life of its Redis data, and where that Redis is.
ALTER TABLE ledger ADD COLUMN fleet {text};
ALTER TABLE ledger ADD COLUMN epoch {text};
ALTER TABLE ledger ADD COLUMN home {text};
