"""Review by people: what they are asked, in which order, and the spreadsheet that does the same."""
