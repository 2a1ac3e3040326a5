"""Operations on whole arrays, and the tape."""
