"""What a release is made of: a variant, its folder, the client's choice among variants, and the card."""
