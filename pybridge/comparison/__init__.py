"""One model under each way of handling missing values."""
