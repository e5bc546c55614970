"""What the jobs share: a call's inputs and engine, the guard of users' files, and writing rows."""
