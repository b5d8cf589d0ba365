"""The station's pages. They share only the data folder with the process that moves the stage."""
