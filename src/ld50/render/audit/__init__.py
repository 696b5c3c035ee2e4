"""What an audit's report says, and the files made from it: the poison and the gate's JUnit."""
