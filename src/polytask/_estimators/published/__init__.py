"""The methods that AGILE and cASO were compared against, each with its solver."""
