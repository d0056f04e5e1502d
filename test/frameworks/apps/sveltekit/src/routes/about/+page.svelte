<h1>About the guest book</h1>
