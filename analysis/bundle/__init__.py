"""The publication bundle: one experiment's chain and public contents as plain files, with what follows from them."""
