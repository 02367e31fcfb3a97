"""Words, sentences and stock phrases, in English and Chinese."""
