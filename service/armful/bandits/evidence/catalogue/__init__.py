"""What a catalogue has offered and sold, by item and price."""
