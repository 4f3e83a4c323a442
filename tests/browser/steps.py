PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def type_json(page, text):
    page.get_by_role("tab", name="JSON").click()
    page.get_by_label("Answer as JSON").fill(text)
