"""Reading, comparing and plotting loss curves."""
