//! A simulated credit-priced API, for rehearsals and tests.
