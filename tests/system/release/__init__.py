"""Programs written against each release, and files that it wrote, tried on today's build.

They stay for good, and are never edited to suit a change: if one fails, the change has broken a user's program or file.
Only today.py and conftest.py, which start today's programs, follow the tree.

Each release has a folder. In it, `shipped` holds copies of the release's own files, and `recorded` holds what its
programs wrote when record.py ran them. The next release gets a folder beside it, for what that release adds.
"""
