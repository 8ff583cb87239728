"""`doctor`: finds what is wrong with a system.

`reading` makes a `Case` of each schedule from the store and the broker. The rest is pure: each `*_symptoms`
module examines one case and says since when each symptom has gone on, or when it ended, and
`findings` groups the symptoms and adds the `remedies`.
"""
