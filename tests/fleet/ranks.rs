//! A rank is right, or says what could not be told.
