"""Raw JSON as typed fields, apart from any one model's scaling."""
