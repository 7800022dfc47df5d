"""`suite`: a team's own tests run through matrix, which tries their requests as those who may not."""
