"""The model behind the policy `auto`: fitted from the log in one place, served in another."""
