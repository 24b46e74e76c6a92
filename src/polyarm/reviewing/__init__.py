"""The outcomes, scenarios and subgroups of a review, each read and fitted so that one failure loses no other."""
