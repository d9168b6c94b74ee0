"""What operators and testers run beside an exchange."""
