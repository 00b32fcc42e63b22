"""CLUE's rivals, as its supplement sets them up: with no retain data. Two controls, and ESC.

Each edits its model in place, and returns it. ``vision.forget`` checks the request, hands over a
copy in evaluation mode, and seeds the random draws.
"""
