"""What a Model calls as it trains and evaluates."""
