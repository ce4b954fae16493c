"""The methods of `AsyncClient`, grouped as the API's routes are."""
