"""Pure-exploration policies, which identify a best arm or groups rather than earn reward."""
