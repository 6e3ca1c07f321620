"""The imputation model: from the user's options to one regression for each column."""
