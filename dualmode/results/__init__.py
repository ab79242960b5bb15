"""The one model between the stored facts and every output."""
