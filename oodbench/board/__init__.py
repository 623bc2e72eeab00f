"""The leaderboard: statistics, pages and exports, all made from stored results alone."""
